import click

from benchmarks import analysts, cluster, commands, durability, feeds, peers, plagiarism, scale, skew

if __name__ == "__main__":
    modules = (peers, scale, skew, analysts, feeds, plagiarism, commands, durability, cluster)
    click.Group(commands=[module.main for module in modules], help="lshdb's benchmarks. Each starts its own servers.")()
