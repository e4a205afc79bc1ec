// A console program that knows of the shutdown file, and dies of a signal.
Console.WriteLine($"Zoë <{string.Join("><", args)}> {DateTime.Now:zzz}");
Console.Error.WriteLine("a warning");
if (args is ["wait"])
{
    while (!File.Exists(Environment.GetEnvironmentVariable("WEBJOBS_SHUTDOWN_FILE"))) Thread.Sleep(50);
    Thread.Sleep(4000);
    Console.WriteLine("drained");
}
return args is ["fail"] ? 3 : 0;
