"""Talking to PostgreSQL: connections, transactions, binary COPY and errors. It knows nothing of documents."""
