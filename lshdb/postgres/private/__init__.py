"""The server that lshdb runs by itself when it is given a folder."""
