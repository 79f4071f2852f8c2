from careb.cli import main

main()
