"""What the services answer over HTTP. Imported only by one that is asked to listen."""
