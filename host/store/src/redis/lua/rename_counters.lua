-- Moves counters to new keys. If the new key is in use, it gets the old one's amount as its latest charge.

for old_key in argument do
  local old, new = load_counter(old_key), load_counter(argument())
  if old.head and old.ends > now then
    if new.head then
      if old.ends > new.ends then
        add_row(new, old.ends, new.total)
      end
      new.total = add(new.total, (contents(old, now)), 1)
      new.clock, new.ends = math.max(new.clock, old.clock), math.max(new.ends, old.ends)
      save_counter(new)
    else
      call('RENAME', old_key, new.key)
      new.clock, new.ends = old.clock, old.ends
    end
    local recent = scope_of(new.key) .. 'recent'
    enter(counters, new.key, new.ends)
    call('ZADD', recent, digits(new.clock), new.key)
    keep(new.ends, recent)
  end
  drop_counter(old_key)
end
return reply(true)
