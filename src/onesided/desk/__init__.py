"""A desk: a policy whose every change is first written to a ledger in a database."""

from onesided.desk.desk import Desk as Desk
