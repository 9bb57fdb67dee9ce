from packer.cli import main

main(prog_name="packer")
