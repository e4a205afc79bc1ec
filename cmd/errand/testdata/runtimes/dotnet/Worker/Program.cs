// A Generic Host worker, which knows of the signal and not of the shutdown file.
var builder = Host.CreateApplicationBuilder(args);
builder.Services.AddHostedService<Worker>();
builder.Build().Run();

class Worker(IConfiguration settings) : BackgroundService
{
    protected override async Task ExecuteAsync(CancellationToken stopping)
    {
        await Task.Yield();
        if (settings["Throw"] != null) throw new InvalidOperationException("out of order");
        Console.WriteLine("at work");
        await Task.Delay(Timeout.Infinite, stopping).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        await Task.Delay(4000);
        Console.WriteLine("drained");
    }
}
