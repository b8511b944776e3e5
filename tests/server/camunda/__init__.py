"""A package, so that its server is stopped when its tests are over."""
