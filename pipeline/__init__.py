"""Settings, tasks, evaluation, the report, the compiler hand-off and packaging. Private."""
