"""The standard library's CSV parser, with a limit on cells of lshdb's own.

``csv.field_size_limit`` would change the limit for the whole host program. Each instance of the parser's module
has its own, so this loads another.
"""

from importlib.util import find_spec, module_from_spec

from lshdb import limits

_spec = find_spec("_csv")
assert _spec
assert _spec.loader
_parser = module_from_spec(_spec)
_spec.loader.exec_module(_parser)
_parser.field_size_limit(limits.DOCUMENT_BYTES)

reader, Error = _parser.reader, _parser.Error
