"""The executor that runs jobs in Ray actors."""
