import gc


def main() -> None:
    # Imports make only objects that stay, so collecting during them is time lost.
    gc.disable()
    from longwatch.cli import main as cli

    gc.freeze()
    gc.set_threshold(10_000)  # at 700, indexing spends its time looking at living objects
    gc.enable()
    try:
        cli.main()
    finally:
        gc.freeze()  # or a tenth of a second goes on a last collection


if __name__ == "__main__":
    main()
