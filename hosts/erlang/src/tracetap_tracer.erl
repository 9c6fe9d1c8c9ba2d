%% @private
%% @doc Finds and measures the processes that the backend `process' sends to. It runs in a reader.
-module(tracetap_tracer).

-export([find/1, backlog/1]).

%% @doc The living process of this node that has this text or this name.
-spec find(binary()) -> pid() | undefined.
find(Name) ->
    try
        Pid =
            case binary_to_list(Name) of
                "<" ++ _ = Text -> list_to_pid(Text);
                _ -> whereis(binary_to_existing_atom(Name))
            end,
        case is_process_alive(Pid) of
            true -> Pid;
            false -> undefined
        end
    catch
        error:_ -> undefined
    end.

-spec backlog(pid()) -> integer().
backlog(Pid) ->
    case process_info(Pid, message_queue_len) of
        {_, Length} -> Length;
        undefined -> -1
    end.
