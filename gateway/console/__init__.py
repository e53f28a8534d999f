"""The web console and the users' portal: static ES modules, and the routes that serve them.

It may import only `core`. The console's data comes from the admin API, and the
portal's from `/v1/me`.
"""
