import click

from benchmarks import accuracy, analysts, cluster, commands, durability, feeds, memory, peers, plagiarism, scale, skew

if __name__ == "__main__":
    modules = (peers, accuracy, scale, skew, memory, analysts, feeds, plagiarism, commands, durability, cluster)
    click.Group(
        commands=[accuracy.essays, *(module.main for module in modules)],
        help="lshdb's benchmarks. Each starts its own servers.",
    )()
