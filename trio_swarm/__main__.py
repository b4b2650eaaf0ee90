from trio_swarm.frontends.cli.main import main

raise SystemExit(main())
