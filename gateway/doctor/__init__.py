"""Trying a model with small calls, and finding the config that mends a failure.

`checks` says what to send and what is right, `remedies` which changes may mend a fault,
`examination` tries them, and `findings` sums them up. It does no I/O: the command and the admin API
each send its calls.
"""
