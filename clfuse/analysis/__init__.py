"""What can be learnt about a plan: check, trace, sweep, cost, time and tune."""
