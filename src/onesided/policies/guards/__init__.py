"""What may overrule a policy's own rule: hard rules, today's rule, the floor, the budget and the audit."""
