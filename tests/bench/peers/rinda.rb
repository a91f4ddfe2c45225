# The space workload on Rinda: rinda.rb server|client URI.
require "drb"
require "json"
require "rinda/tuplespace"

COUNT = 10_000

# Rinda sorts tuples by a leading symbol, and is far slower without one.
def tuple_for(key) = [:t, key, key.to_s.rjust(64, "0")]

def now = Process.clock_gettime(Process::CLOCK_MONOTONIC)

def rate_of(seconds)
  began = now
  count = (1..).find { yield && now - began >= seconds }
  (count / (now - began)).round
end

role, uri = ARGV
DRb.start_service(uri, Rinda::TupleSpace.new).thread.join if role == "server"

space = DRbObject.new_with_uri(uri)
keys = [*1..COUNT].each { |key| space.write(tuple_for(key)) }
newest = COUNT
pair = lambda do |place|
  space.write(tuple_for(key = newest += 1))
  key, keys[place] = keys[place], newest if place
  space.take([:t, key, nil], 0) == tuple_for(key) or abort "a take gave the wrong tuple"
end
rate_of(0.2) { pair.call(nil) }
puts JSON.generate(value: rate_of(2) { pair.call(nil) }, random: rate_of(2) { pair.call(rand(COUNT)) })
