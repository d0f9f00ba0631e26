"""What happens to one piece of work: no queues, inputs or outputs."""
