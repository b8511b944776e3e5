"""Runs random work on real workers among crashes, bad handlers and a troubled database. Checks that nothing
is lost or doubled, and that good work keeps moving."""
