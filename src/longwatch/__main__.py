import gc


def main() -> None:
    # Imports make only objects that stay, so collecting during them is time lost.
    gc.disable()
    from longwatch.cli import main as cli

    gc.freeze()
    gc.enable()
    cli.main()


if __name__ == "__main__":
    main()
