from raftcast.cli.main import main

main()
