"""What the frameworks need. Each module loads its framework only when it is used."""
