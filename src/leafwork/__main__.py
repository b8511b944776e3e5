from leafwork.cli import main

main()
