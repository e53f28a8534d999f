"""A statement for each account and billing period.

The ledger and the audit log are read once, in the order of time. Each row is added to the open
statement of each account that it counts against, and a closed statement is never written again.
"""
