values:::passed
{
    this->v = args.value;
    @kinds[kindof(this->v), length(this->v), memsize(this->v)] = count();
    @parts[this->v[0], this->v[-1], this->v[1000000], this->v.x, this->v["né"], this->v.x.x] = count();
    @by_key[this->v[this->v], this->v[this->v[4]], strlen(stringof(this->v))] = count();
    @stacks[ustack()] = count();
}

python:__main__:take:function-entry
{
    @parameters[args.args.value, args.args[1], args.args.named.x, args.qualname, args.line] = count();
}
