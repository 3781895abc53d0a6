from feedline.cli import main

main(prog_name="feedline")
