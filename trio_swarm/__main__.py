from trio_swarm.frontends.cli.process import run

raise SystemExit(run())
