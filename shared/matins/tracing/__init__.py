"""OpenTelemetry traces. Its packages are imported only once the OTEL_* variables ask for them."""
