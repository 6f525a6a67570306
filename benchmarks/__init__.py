"""Speed and quality beside the best peers. Run `python -m benchmarks --help`."""
