%% Joins this VM to a second one over the loopback interface. Both run with `-epmd_module loopback',
%% so that no port mapper is started or asked.
-module(loopback).

-export([start/0, start/1, stop/1]).
-export([start_link/0, register_node/3, listen_port_please/2, port_please/2, address_please/3, names/1]).

%% Returns the process that controls the other node, and that node. They are not yet connected.
start() -> start("far").

start(Name) ->
    ok = application:set_env(kernel, inet_dist_use_interface, {127, 0, 0, 1}),
    [{ok, _} = net_kernel:start(['near@127.0.0.1', longnames]) || not is_alive()],
    Cookie = binary_to_list(binary:encode_hex(rand:bytes(16))),
    erlang:set_cookie(list_to_atom(Cookie)),
    Flags = ["+S", "1", "+sbwt", "none", "-pa", filename:dirname(code:which(?MODULE)), "-setcookie", Cookie],
    Network = ["-start_epmd", "false", "-epmd_module", "loopback", "-kernel", "inet_dist_use_interface", "{127,0,0,1}"],
    {ok, Peer, Node} = peer:start_link(#{
        name => Name,
        host => "127.0.0.1",
        longnames => true,
        connection => standard_io,
        wait_boot => infinity,
        exec => filename:join([code:root_dir(), "bin", "erl"]),
        args => Flags ++ Network
    }),
    persistent_term:put({?MODULE, Name}, peer:call(Peer, persistent_term, get, [{?MODULE, Name}], infinity)),
    {Peer, Node}.

stop(Peer) -> peer:stop(Peer).

start_link() -> ignore.
listen_port_please(_, _) -> {ok, 0}.
address_please(_, _, _) -> {ok, {127, 0, 0, 1}}.
names(_) -> {error, address}.

register_node(Name, Port, _) ->
    persistent_term:put({?MODULE, name(Name)}, Port),
    {ok, 1 + rand:uniform(1000)}.

port_please(Name, _) -> {port, persistent_term:get({?MODULE, name(Name)}), 6}.

name(Name) when is_atom(Name) -> atom_to_list(Name);
name(Name) -> Name.
