"""The state database: what people and runs record, as rows that are appended in transactions."""
