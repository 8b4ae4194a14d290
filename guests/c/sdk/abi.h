// What the SDK's files share of the component model's canonical ABI. `wasmill build` checks the
// imports' signatures against the WIT.

#ifndef WASMILL_ABI_H
#define WASMILL_ABI_H

#define IMPORT(interface, name) __attribute__((import_module(interface), import_name(name)))

// A list or string as two arguments.
#define SPREAD(bytes) (bytes).data, (bytes).size

#endif
