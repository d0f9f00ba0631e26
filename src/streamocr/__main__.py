from streamocr.pipeline.cli import main

main()
