"""HTTP/1.1 toward clients. llhttp does all the parsing, and nothing here knows what is served."""
