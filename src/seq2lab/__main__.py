from seq2lab.cli.main import main

main()
