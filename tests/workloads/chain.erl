%% top > middle > tiny, with a call into the runtime's C code.
-module(chain).
-export([main/1]).

tiny(Value) -> Value * 31 rem 97.

middle(0, Total) -> Total;
middle(Laps, Total) -> middle(Laps - 1, Total + tiny(Laps) + erlang:phash2(Laps, 2)).

top(End, Total) ->
    case erlang:monotonic_time(millisecond) < End of
        true -> top(End, Total + middle(100000, 0));
        false -> Total
    end.

main([Seconds]) ->
    io:format("ready~n"),
    io:get_line(""),
    top(erlang:monotonic_time(millisecond) + 1000 * list_to_integer(Seconds), 0),
    io:format("{}~n"),
    halt().
