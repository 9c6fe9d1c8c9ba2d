// The floor: an erl_tracer that wants every event and does nothing with it.
#include <erl_nif.h>

static ERL_NIF_TERM atom_trace;

static int load(ErlNifEnv *env, void **data, ERL_NIF_TERM info) {
  (void)data, (void)info;
  atom_trace = enif_make_atom(env, "trace");
  return 0;
}

static ERL_NIF_TERM nothing(ErlNifEnv *env, int count, const ERL_NIF_TERM arguments[]) {
  (void)env, (void)count, (void)arguments;
  return atom_trace;
}

static ErlNifFunc functions[] = {{"enabled", 3, nothing, 0}, {"trace", 5, nothing, 0}};

ERL_NIF_INIT(floor, functions, load, NULL, NULL, NULL)
