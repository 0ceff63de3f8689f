from trialforge.cli.main import main

main()
