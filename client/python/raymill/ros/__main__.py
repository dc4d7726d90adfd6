from raymill.ros.command import main

raise SystemExit(main())
