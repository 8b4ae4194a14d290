// Lets this package declare functions without bodies.
