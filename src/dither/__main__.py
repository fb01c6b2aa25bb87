from dither._internal.cli import main

main()
