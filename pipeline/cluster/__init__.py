"""Files spread over Ray actors."""
