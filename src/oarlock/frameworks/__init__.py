"""What each training framework needs: who leads, who waits, and what each replica is told."""
