#!/usr/bin/env escript
%% Prints the files of OTP's modules that these modules call. Dialyzer needs to know no others.
main(Beams) ->
    Imports = [Import || Beam <- Beams, {ok, {_, [{imports, All}]}} <- [beam_lib:chunks(Beam, [imports])], Import <- All],
    Files = [code:where_is_file(atom_to_list(Module) ++ ".beam") || Module <- lists:usort([M || {M, _, _} <- Imports])],
    [io:format("~ts~n", [File]) || File <- Files, is_list(File), lists:prefix(code:lib_dir(), File)].
