from perfctr.cli.main import run

run()
