"""The folders here mirror those of ortops/.

Helpers are imported as `tests.support` and so on. This folder must never be on `sys.path`, where
its torch/ and paddle/ would stand in for packages that are not installed.
"""
