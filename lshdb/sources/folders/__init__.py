"""Which files a folder or a zip stands for. Start with ``listing``."""
