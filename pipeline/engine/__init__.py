"""Running tasks on doit: planning, stamps, staging and locks."""
