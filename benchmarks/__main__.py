from importlib import import_module

import click

MODULES = """peers accuracy scale growth skew memory analysts feeds live tenants cleaning workers plagiarism classes
hyphens measures interfaces commands durability unattended cluster"""

if __name__ == "__main__":
    members = [value for name in MODULES.split() for value in vars(import_module(f"benchmarks.{name}")).values()]
    click.Group(
        commands=[member for member in members if isinstance(member, click.Command)],
        help="lshdb's benchmarks. Each starts its own servers.",
    )()
