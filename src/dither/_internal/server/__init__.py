"""The service for analysts who must never see a row. docs/threats.md states what it defends, and what it cannot."""
